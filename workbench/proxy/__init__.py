"""This package is a proxy between an application and its server. It records their chats, and can repair them."""
