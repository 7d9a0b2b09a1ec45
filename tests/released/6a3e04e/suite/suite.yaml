# A Runback suite. Edit any file, and keep the whole folder in git: `runback mine` leaves your edits alone.
# These counts are of all the traffic that was there to mine, so that reports can say what the suite covers.
version: 1
conversations: 9
jobs: {talk only: 3, cancel order: 2, refund item: 2, change address: 1, look up only: 1}
