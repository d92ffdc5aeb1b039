// Package front cuts down the calls that net/http's servers make on a client's
// connection. On a tailnet each costs a timer, a wake-up or an encrypted packet.
//
// A [Reader] and a [Writer] go between the connection and TLS. Unless they are told
// otherwise, they behave as the connection does.
package front
