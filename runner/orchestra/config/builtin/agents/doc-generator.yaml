ref: doc-writer
role: Writes and corrects documentation (another name for doc-writer)
