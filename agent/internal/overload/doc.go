// Package overload keeps one greedy peer from taking an agent away from the rest.
//
// It sizes the quota of connections, and watches the agent's memory: near the
// limit the quota refuses peers that hold much, and nearer still it cuts the
// connections of the one that holds the most, before the kernel kills them all.
package overload
