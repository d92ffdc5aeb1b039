// Package headscalecopy keeps a copy of the controller's last reading of Headscale in a ConfigMap.
//
// It is for the command line, whose user may reach only the API server and need not hold a key for Headscale. The
// controller never reads it back. It has the users, their devices and the live policy, and no key.
package headscalecopy
