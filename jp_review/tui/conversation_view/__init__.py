"""`ConversationView`, the widget in which a conversation is read and annotated, and its parts."""
