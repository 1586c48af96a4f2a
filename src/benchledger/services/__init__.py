"""One typed function for each command. Every interface calls these and only renders the result."""
