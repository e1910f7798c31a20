"""The provenances that keep the k best proofs of each tuple."""
