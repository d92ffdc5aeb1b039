// Stocktsnet is the baseline for L4 through a tailnet: tsnet as it comes, with
// io.Copy each way. Its key and control server are in TS_AUTHKEY and TS_CONTROL_URL.
package main
