"""What happens around the loop's steps."""
