// Backend runs the servers of package echo in a Pod, under the Pod's name. With the argument "pause"
// it only waits, which is all that a Pod's sandbox needs. With "read ADDRESS" it makes one connection.
package main
