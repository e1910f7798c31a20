"""What users ask of rules: predictions, scores, explanations, new facts and likely errors."""
