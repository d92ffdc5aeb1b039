// Package access decides who may use a target. One rule serves every protocol, and
// checking it allocates nothing. A [Guard] applies it to TCP connections and UDP
// flows for as long as they are open, and a [Trail] logs who came in and who did not.
package access
