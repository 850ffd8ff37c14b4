"""Tables, instance files, model files and checkpoints."""
