"""The milter front end: Postfix shows us each message before it queues it."""
