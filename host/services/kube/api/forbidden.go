package api

import apierrors "k8s.io/apimachinery/pkg/api/errors"

// IsForbidden says whether the API knows who asks, and has not given them the right.
func IsForbidden(err error) bool { return apierrors.IsForbidden(err) }
