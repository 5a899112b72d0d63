package health

import "k8s.io/apimachinery/pkg/runtime/schema"

var operators = map[schema.GroupKind]rule{}

func operatorRule(kind schema.GroupKind) rule { return operators[kind] }
