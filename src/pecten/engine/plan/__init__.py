"""From clauses to pipelines, and from those to the code of the virtual machine."""
