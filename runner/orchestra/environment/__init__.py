"""What a project needs in its sandbox: an image, setup and checks, services, the host's mirrors."""
