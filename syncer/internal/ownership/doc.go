// Package ownership decides who may write: the Gate is asked before every write to every cluster, and the Lease
// elects the one process that writes. It also tells whether two apps mean the same repository or cluster.
package ownership
