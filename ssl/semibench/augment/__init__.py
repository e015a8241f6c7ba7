"""Weak and strong views of whole batches, on the training device.

Random choices are drawn on the CPU, independently for each example, and applied on the device. So
no step waits for a GPU to return a shape or a flag, and a seed gives the same choices everywhere.
"""
