"""The reviewer, a second model that reads a change against its goal."""
