"""Reading problems from shapes files, server logs and models' configs."""
