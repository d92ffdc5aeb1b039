// Package netns runs the shipped agent, with no privilege, between real hosts in
// private network namespaces. It needs the build tag e2e, root, and the programs
// ip, setpriv, unshare and dig. AGENT_BIN names the agent; without it, the tests
// build one.
package netns
