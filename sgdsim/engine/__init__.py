"""One kernel that steps many chains of any problem, under any method."""
