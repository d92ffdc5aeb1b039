// Package quota shares an agent's connection slots among its peers, so that one peer
// cannot take them all, and closes connections when memory is short.
package quota
