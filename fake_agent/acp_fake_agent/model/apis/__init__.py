"""The vendors' formats. Each module has `parse_request` and a `Writer` for the response."""
