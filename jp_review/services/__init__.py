"""Every operation, once. The app, the command line and the library are front ends to these."""
