// Package ownership decides who may write: the Gate is asked before every write to every cluster, and the Lease
// elects the one process that writes. Replicas divide the clusters among them by more Leases.
// It also tells whether two apps mean the same repository or cluster.
package ownership
