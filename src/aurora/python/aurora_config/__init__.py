"""Aurora's configuration language: evaluates a .aurora file to the jobs that it describes."""
