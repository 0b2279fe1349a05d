"""One module for each screen: from a picture and a user's sight to the JSON that it draws."""
