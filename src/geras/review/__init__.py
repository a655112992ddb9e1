"""The clinicians' reviews of topics, terms and charts, in a browser or a spreadsheet."""
