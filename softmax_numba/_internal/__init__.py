"""All that is private. Any name here may change in any release, so no pickle may hold one."""
