// Reverseproxy is the tuned httputil.ReverseProxy that `make bench` compares with.
package main
