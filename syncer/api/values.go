package api

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ParseDuration reads the value of a field as Argo CD does: a bare number is seconds.
func ParseDuration(field, text string) (time.Duration, error) {
	withUnit := text
	if _, err := strconv.Atoi(text); err == nil {
		withUnit += "s"
	}
	d, err := time.ParseDuration(withUnit)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is %q, which is not a duration such as 90s or 2h", field, text)
	}
	return d, nil
}

// IsAppFinalizer reports whether the finalizer is one of those that an app's deletion removes at its end.
func IsAppFinalizer(finalizer string) bool {
	name, _, _ := strings.Cut(finalizer, "/")
	return name == FinalizerResources || name == FinalizerPreDelete || name == FinalizerPostDelete
}

// OwningSet returns the name of the ApplicationSet that controls the app, if one does.
func (a *Application) OwningSet() string {
	if owner := metav1.GetControllerOfNoCopy(a); owner != nil && owner.Kind == ApplicationSetKind.Kind {
		return owner.Name
	}
	return ""
}

// Running reports whether s is an operation that has not ended. It may be nil.
func (s *OperationState) Running() bool { return s != nil && !s.Phase.Ended() }

// FieldManager is the manager of what Headway writes on its own objects.
const FieldManager = "headway"
