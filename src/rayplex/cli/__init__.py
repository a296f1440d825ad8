"""The command line. Start-up time is most of what a user waits for, so anything heavy is imported where it is used."""
