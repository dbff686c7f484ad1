"""The engine: it takes commands, and keeps the workers busy until every problem is done."""
