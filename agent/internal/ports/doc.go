// Package ports keeps a role's open ports, each with its forwarder. A port can be
// pointed elsewhere without touching its connections, and those of a removed port
// get time to finish.
package ports
