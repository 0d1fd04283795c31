/* Passes the workstation's proxies on to the containers and builds of its own Docker. */
#pragma once

/* Writes them to ~/.docker/config.json, or takes them out. Proxies that the user set there stay. */
void docker_proxy_share(void);
