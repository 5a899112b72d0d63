package api

import "k8s.io/apimachinery/pkg/api/equality"

// ComparedToSpec reports whether the sync status is a verdict on the sources, destination and ignore rules that the app has now.
func (a *Application) ComparedToSpec() bool {
	to := a.Status.Sync.ComparedTo
	compared := ApplicationSpec{Source: to.Source, Sources: to.Sources}
	return to.Destination == a.Spec.Destination && equality.Semantic.DeepEqual(compared.AllSources(), a.Spec.AllSources()) &&
		equality.Semantic.DeepEqual(to.IgnoreDifferences, a.Spec.IgnoreDifferences)
}
