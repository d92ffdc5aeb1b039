// Package agents reconciles TailnetIngresses and TailnetEgresses. Each replica of
// either is one agent in one Deployment, and takes the same steps; a role has what differs.
package agents
