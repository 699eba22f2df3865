"""What spans the stages: the quickstart, the pipeline and `doctor`. Private."""
