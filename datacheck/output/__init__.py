"""What a run writes: quarantine, the clean copy, and the folders that publish them."""
