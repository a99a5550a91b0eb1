"""What every other package uses: errors, files, progress, hardware and the result types."""
