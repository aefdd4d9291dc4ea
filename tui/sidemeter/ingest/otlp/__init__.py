"""The embedded OTLP receiver: thin transports over one export function."""
