"""Reading what users give: files, tables, conversations, requests and schemas."""
