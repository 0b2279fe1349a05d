"""The cluster in a browser: a JSON API over `explanation`, and the page that draws it.

`source` follows the cluster and `picture` sums it up. `views` cut that down to what one user may
see, and `questions` run the scheduler's own code in a child process.
"""
