# Hosts: "Configuring your firewall" in the OpenShift documentation (openshift/openshift-docs),
# the endpoint list of the AWS SDK (endpoints.json in botocore), pkg/storage/s3 in
# openshift/cluster-image-registry-operator, and pkg/dns/aws in openshift/cluster-ingress-operator.
description: AWS's APIs in a commercial region, as an OpenShift cluster calls them
parameters:
  region:
    description: a commercial region, such as us-east-2 (see also aws-us-gov and aws-cn)
    pattern: '^(ca|[abd-z][a-z])-[a-z]+-\d+$'
probes:
  - name: aws-iam
    target: https://iam.amazonaws.com/?Action=GetUser&Version=2010-05-08
    needed_by: the cloud-credential operator
    when: credentialsMode is not Manual
    service: iam
    answer: &aws-error {status: 4xx, body: '(?i)<RequestId>'}
    unless: manual-credentials
  - name: aws-route53
    target: https://route53.amazonaws.com/2013-04-01/hostedzone
    needed_by: the ingress operator, for the *.apps record
    service: route53
    answer: *aws-error
  - name: aws-sts-global
    target: https://sts.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15
    needed_by: operators whose SDK uses the global endpoint, for their credentials
    service: sts
    answer: *aws-error
  - name: aws-sts
    target: https://sts.{region}.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15
    needed_by: operators, for their credentials
    service: sts
    answer: *aws-error
  - name: aws-ec2
    target: https://ec2.{region}.amazonaws.com/?Action=DescribeRegions&Version=2016-11-15
    needed_by: the machine API, the cloud controller and the disk driver
    service: ec2
    answer: *aws-error
  - name: aws-elb
    target: https://elasticloadbalancing.{region}.amazonaws.com/?Action=DescribeLoadBalancers&Version=2015-12-01
    needed_by: the cloud controller and the ingress operator
    service: elasticloadbalancing
    answer: *aws-error
  - name: aws-s3
    target: https://s3.{region}.amazonaws.com/
    needed_by: the bootstrap machine for its Ignition file, and clients of other buckets
    service: s3
    answer: &s3 {header: {x-amz-request-id: .}}
    domain: s3.{region}.amazonaws.com
  - name: aws-s3-dualstack
    target: https://s3.dualstack.{region}.amazonaws.com/
    needed_by: the image registry
    service: s3
    answer: *s3
    domain: s3.dualstack.{region}.amazonaws.com
  - name: aws-s3-global
    target: https://s3.amazonaws.com/
    needed_by: clients that address a bucket without its region
    service: s3
    answer: *s3
    domain: s3.amazonaws.com
  - name: aws-tagging
    target: https://tagging.{region}.amazonaws.com/
    needed_by: operators, to find the cluster's resources
    service: tagging
    answer: &request-id {header: {x-amzn-requestid: .}}
  - name: aws-tagging-global
    target: https://tagging.us-east-1.amazonaws.com/
    needed_by: the ingress operator, to find Route 53 zones from any region
    service: tagging
    answer: *request-id
  - name: aws-servicequotas
    target: https://servicequotas.{region}.amazonaws.com/
    needed_by: the installer, to check quotas
    when: the installer takes the same route
    service: servicequotas
    answer: *request-id
    optional: true
