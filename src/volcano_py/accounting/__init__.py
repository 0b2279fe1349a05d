"""Who used how many accelerator-hours: reading, totalling and billing them. No I/O."""
