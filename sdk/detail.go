package sdk

// OutputDetail is an output of any component: a phrase that "keelson status" shows beside it while it is ready.
const OutputDetail = "detail"
