"""The code behind vm/guest and vm/lab-vm."""
