{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: app}}
---
{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: app}} # want: does not serve IngressRoute
---
{apiVersion: batch/v1, kind: Job, metadata: {name: app}} # want: does not serve Job
