// Package balance chooses where a request or a connection goes: to which of a
// route's backends, and to which of that backend's endpoints. It does not find
// endpoints itself. Whoever does puts them in a [Directory].
package balance
