"""The interfaces that `base.Source` combines, each with its default behaviour."""
