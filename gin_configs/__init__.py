"""The shipped gin files. This file makes them package data."""
